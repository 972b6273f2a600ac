import torch

from acclimate.encoders.device import Device


def test_detect_skips_gpu_without_kernels(monkeypatch, caplog):
    def fail_to_launch(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore lines")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail_to_launch)
    assert Device.detect().name != "cuda"
    (record,) = caplog.records
    assert record.levelname == "WARNING"
    assert "no kernel image" in record.getMessage()
