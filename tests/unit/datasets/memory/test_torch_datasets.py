"""PyTorch data sets are read with their class names and without their transforms."""

import numpy as np
import pytest
import torch
from PIL import Image
from support.helpers import make_image
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset, TensorDataset
from torchvision import datasets, transforms

from acclimate.datasets.reading import read_dataset
from acclimate.errors.datasets import UnsupportedFormatError

RGB = np.asarray(make_image(0))
TRANSFORM = transforms.Compose([transforms.RandomVerticalFlip(1), transforms.ToTensor()])


class TwoImageCifar(datasets.CIFAR10):
    def __init__(self):
        datasets.VisionDataset.__init__(self, "", transform=TRANSFORM, target_transform=lambda index: 1 - index)
        self.data = np.stack([RGB, RGB])
        self.targets = [1, 0]
        self.classes = ["Cardigan", "cardigan"]


class AugmentedDataset(Dataset):
    """A wrapper whose transform has the calling convention of Albumentations."""

    def __init__(self, dataset):
        self.dataset = dataset
        self.transform = lambda image: {"image": np.asarray(image)[::-1]}

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        image, label = self.dataset[index]
        return self.transform(image=image)["image"], label


def test_wrapped_image_folders_give_paths_and_class_names(tmp_path):
    for name in ("a/cat/0.png", "a/dog/1.png", "b/dog/2.png", "b/fox/3.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        make_image(0).save(tmp_path / name)
    first = datasets.ImageFolder(tmp_path / "a", TRANSFORM)
    second = datasets.ImageFolder(tmp_path / "b", TRANSFORM)
    dataset = read_dataset(Subset(ConcatDataset([first, second]), torch.tensor([3, 0, 2, 0])))
    assert dataset.ids == [str(tmp_path / name) for name in ("b/fox/3.png", "a/cat/0.png", "b/dog/2.png")]
    assert dataset.labels == ["fox", "cat", "dog"]


def test_datasets_in_memory_are_read_without_their_transforms():
    cifar = TwoImageCifar()
    image_tensor = torch.tensor(np.stack([RGB, RGB])).permute(0, 3, 1, 2)
    for data, expected_labels in [
        (cifar, ["cardigan", "Cardigan"]),
        (AugmentedDataset(Subset(cifar, [1, 0])), ["0", "1"]),
        (TensorDataset(image_tensor, torch.tensor([7, 8])), ["7", "8"]),
    ]:
        dataset = read_dataset(data)
        assert dataset.labels == expected_labels
        assert np.array_equal([Image.open(path) for path in dataset.get_paths()], [RGB, RGB])
    assert cifar.transform is TRANSFORM


def test_data_loader_is_rejected():
    with pytest.raises(UnsupportedFormatError, match="DataLoader"):
        read_dataset(DataLoader([RGB]))
