import pytest
import torch

import syllabi as sy


def sides(images):
    grow = sy.Grow("resolution", steps=100)
    return [tuple(grow.at(size, images).shape[2:]) for size in grow.sizes]


def test_sides_are_multiples_of_the_usual_patches_and_small_images_lose_little():
    assert sides(torch.zeros(1, 3, 224, 224)) == [(128, 128), (160, 160), (192, 192), (224, 224)]
    assert sides(torch.zeros(1, 3, 64, 128)) == [(56, 112)] * 3 + [(64, 128)]
    assert sides(torch.zeros(1, 1, 28, 28)) == [(24, 24)] * 3 + [(28, 28)]
    assert sides(torch.zeros(1, 1, 16, 16)) == [(14, 14)] * 3 + [(16, 16)]


@pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16, torch.uint8])
def test_a_mask_follows_its_image_and_keeps_its_classes(kind):
    mask = torch.zeros(2, 64, 64, dtype=torch.long)
    mask[:, 16:32, 40:] = 7
    labels = torch.tensor([3, 5])
    batch = {
        "image": (mask[:, None] * 10).to(kind),
        "mask": mask,
        "label": labels,
        "name": ["a", "b"],
    }
    cut = sy.Grow("resolution", steps=100, sizes=[32, 64])(batch)
    assert torch.equal(cut["mask"], mask[:, ::2, ::2])
    assert torch.equal(cut["image"][:, 0] > 35, cut["mask"] == 7) and cut["image"].dtype == kind
    assert cut["label"] is labels and cut["name"] == ["a", "b"]


def test_detail_that_is_too_fine_is_averaged_and_does_not_alias():
    stripes = (torch.arange(96) % 2).float().expand(1, 1, 96, 96)
    small = sy.Grow("resolution", steps=9, sizes=[32, 96])(stripes)
    assert small.shape[2:] == (32, 32) and (small - 0.5).abs().max() < 0.1


@pytest.mark.parametrize(
    "batch",
    [
        (torch.zeros(2, 3, 64, 64), [{"boxes": torch.ones(1, 4)}, {"boxes": torch.ones(3, 4)}]),
        (torch.zeros(2, 3, 64, 64), torch.tensor([[3.0, 4, 20, 30]] * 2)),
        (torch.zeros(2, 3, 64, 64), torch.zeros(2, 3, 128, 128)),
        torch.zeros(2, 64, 64, 3),
        torch.zeros(2, 784),
    ],
)
def test_boxes_and_whatever_else_would_not_follow_are_refused(batch):
    with pytest.raises(sy.InputError, match="function of your own"):
        sy.Grow("resolution", steps=100)(batch)
