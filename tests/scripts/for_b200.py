"""Prints what a script that names tcgen05 finds, and whether its block-scaled reference is right."""

import torch
from cuda.bindings import driver

driver.cuInit(0)
print(driver.cuDeviceGetCount()[1], *torch.cuda.get_device_capability())

pairs = torch.full((128, 32), 0x32, dtype=torch.uint8, device="cuda").view(torch.float4_e2m1fn_x2)  # 1, 1.5
scales = (torch.arange(128 * 4, device="cuda") % 7).float().reshape(128, 4)
stored = scales.reshape(4, 32, 4).transpose(0, 1).flatten().to(torch.float8_e4m3fn)
start, end = torch.cuda.Event(), torch.cuda.Event()
start.record()
product = torch._scaled_mm(pairs, pairs.T, stored, stored, out_dtype=torch.float32)
end.record()
start.elapsed_time(end)
print(torch.equal(product, 8 * (1 + 1.5**2) * scales @ scales.T))
