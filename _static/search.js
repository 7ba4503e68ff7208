// The search page, and the marks on the page that a result opens.
(() => {
  const PARAMETER = "mark";
  const root = new URL(document.documentElement.dataset.content_root, location);
  const parameters = new URLSearchParams(location.search);

  // Pagefind shortens a word that it lacks until something matches, so that nonsense finds "x" or "q". In quotes
  // it must match whole. A word is known if the book has one that starts alike, which allows for another ending.
  function strictIfUnknown(query, words) {
    const known = (word) => words.includes(` ${word.slice(0, Math.max(4, word.length - 3))}`);
    const unknown = query.toLowerCase().match(/[a-z0-9]+/g)?.some((word) => !known(word));
    return unknown ? `"${query.replaceAll('"', "")}"` : query;
  }

  // The book's spelling is British, so "quantization" must find "quantisation".
  function asSpelled(query, words) {
    return query.replace(/\w+ization/gi, (word) => {
      const british = word.toLowerCase().replace("ization", "isation");
      return words.includes(` ${british}`) ? british : word;
    });
  }

  async function showSearch(box) {
    document.querySelector(".bd-search-container").remove();
    const words = ` ${await (await fetch(new URL("pagefind/words.txt", root))).text()}`;
    box.hidden = false;
    const search = new PagefindUI({
      element: box,
      baseUrl: root.pathname,
      highlightParam: PARAMETER,
      showImages: false,
      resetStyles: false,
      pageSize: 10,
      autofocus: true,
      processTerm: (query) => strictIfUnknown(asSpelled(query, words), words),
    });
    search.triggerSearch(parameters.get("q") ?? "");
    // So that the browser's Back button returns to these results.
    box.addEventListener("input", ({ target }) =>
      history.replaceState(null, "", `?${new URLSearchParams({ q: target.value })}`),
    );
  }

  async function markPassage() {
    const { default: Highlight } = await import(new URL("pagefind/pagefind-highlight.js", root));
    const anchor = document.getElementById(decodeURIComponent(location.hash.slice(1)));
    const passage = anchor?.closest("tr, dl.py, section") ?? document.querySelector("article.bd-article");
    new Highlight({ highlightParam: PARAMETER, markContext: passage, addStyles: false });
    await window.MathJax?.startup?.promise; // typesetting moves the text
    const first = [...passage.querySelectorAll("mark")].find((mark) => mark.checkVisibility());
    first?.scrollIntoView({ block: "center", behavior: "instant" });
  }

  if (location.protocol === "file:") return;
  const box = () => document.getElementById("gb-search");
  // Ahead of Sphinx's own search, which would start on the same query.
  document.addEventListener("DOMContentLoaded", () => {
    if (!box()) return;
    Search.performSearch = () => {};
    showSearch(box());
  });
  if (parameters.has(PARAMETER)) addEventListener("load", markPassage);
})();
