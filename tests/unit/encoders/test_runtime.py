import numpy as np
import torch
from support.encoders import make_module_encoder
from support.helpers import make_image

from acclimate.encoders.runtime import TorchRuntime


def test_embed_images_ignores_and_restores_host_precision(request):
    runtime = TorchRuntime(make_module_encoder())
    images = [runtime.preprocessing.transform_image(make_image(0))]
    expected = runtime.embed_images(images)
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "none"))
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    precisions = []

    def record_precision(*_):
        precisions.append((torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.fp32_precision))

    runtime.network.register_forward_hook(record_precision)
    with torch.autocast(runtime.device.name, torch.bfloat16):
        np.testing.assert_array_equal(runtime.embed_images(images), expected)
    record_precision()
    assert precisions == [(False, "ieee"), (True, "tf32")]
