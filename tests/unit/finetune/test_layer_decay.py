from timm.models.vision_transformer import VisionTransformer

from acclimate.finetune.layer_decay import create_parameter_groups


def test_learning_rates_fall_towards_the_input_and_the_lowest_layers_are_frozen():
    network = VisionTransformer(img_size=16, patch_size=8, embed_dim=4, depth=12, num_heads=1, num_classes=0)
    groups = create_parameter_groups(network, relative_rate=1, decay=0.25, frozen_fraction=0.2)
    rates = {id(parameter): group["lr"] / groups[-1]["lr"] for group in groups for parameter in group["params"]}
    block_rates = [rates.get(id(block.attn.qkv.weight), 0) for block in network.blocks]
    assert block_rates == sorted(block_rates)
    assert block_rates[:2] == [0, 0]
    assert 0.25 < block_rates[2] < 0.4
    assert block_rates[-1] > 0.9
    assert all(parameter.requires_grad == (id(parameter) in rates) for parameter in network.parameters())
