format: jb-book
root: chapters/00_welcome
parts:
  - caption: Foundations
    numbered: 1
    chapters:
      - glob: chapters/0[1-3]_*
  - caption: Feeding the cores
    numbered: 1
    chapters:
      - glob: chapters/0[4-6]_*
      - glob: chapters/26_*
  - caption: Tensor cores
    numbered: 1
    chapters:
      - glob: chapters/0[7-9]_*
      - glob: chapters/10_*
  - caption: Layouts and tiles
    numbered: 1
    chapters:
      - glob: chapters/1[1-5]_*
  - caption: Around the kernel
    numbered: 1
    chapters:
      - glob: chapters/1[6-9]_*
  - caption: Your turn
    numbered: 1
    chapters:
      - glob: chapters/20_*
  - caption: The kernels of a transformer
    numbered: 1
    chapters:
      - glob: chapters/2[1-5]_*
      - glob: chapters/31_*
      - glob: chapters/32_*
      - glob: chapters/33_*
  - caption: Blackwell
    numbered: 1
    chapters:
      - glob: chapters/3[45]_*
  - caption: Kernels in Python
    numbered: 1
    chapters:
      - glob: chapters/29_*
      - glob: chapters/30_*
  - caption: Parallel patterns
    numbered: 1
    chapters:
      - glob: chapters/2[78]_*
  - caption: Help for readers
    chapters:
      - file: docs/install
      - file: docs/colab
      - file: docs/cpp
      - file: docs/glossary
      - file: docs/checklist
  - caption: Using the library
    chapters:
      - file: docs/library
      - file: docs/precision
      - file: docs/packed
      - file: docs/block-scaled
      - file: docs/experts
      - file: docs/transformer
      - file: docs/attention
      - file: docs/pytorch
  - caption: Running models
    chapters:
      - file: docs/gpt2
      - file: docs/llama
      - file: docs/training
      - file: docs/parallel
  - caption: Running your own code
    chapters:
      - file: docs/kernels
      - file: docs/programs
      - file: docs/cuda-calls
      - file: docs/python
      - file: docs/scripts
  - caption: Bugs and bottlenecks
    chapters:
      - file: docs/emulator
      - file: docs/waits
      - file: docs/blackwell
      - file: docs/estimate
      - file: docs/measuring
      - file: docs/tuning
  - caption: Checking and teaching
    chapters:
      - file: docs/checker
      - file: docs/launchers
      - file: docs/problems
      - file: docs/grading
      - file: docs/teaching
  - caption: Commands and API
    chapters:
      - file: docs/cli
      - file: docs/options
      - file: docs/ops
      - file: docs/api
  - caption: Working on gemmbook
    chapters:
      - file: docs/architecture
      - file: docs/site
      - file: docs/benchmarks
      - file: docs/evidence
