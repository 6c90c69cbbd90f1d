from copy import deepcopy

import pytest
import timm
import torch
from safetensors.torch import save_file
from torchvision.models.detection import fasterrcnn_resnet50_fpn
from torchvision.ops import MultiScaleRoIAlign

from plantbench import InputError
from plantbench.models.classifiers import FrozenBackbone, GarbougeCNN, TimmClassifier
from plantbench.models.dense import DenseDetector
from plantbench.models.faster_rcnn import FasterRCNN
from plantbench.models.roi_align import GatheredRoIAlign
from plantbench.models.streamlining import streamlined

SMALL = {"name": "test_resnet", "pretrained": False}


def test_the_stage_network_has_the_parameters_worked_out_by_hand():
    convolutions = (9 * 4 + 1) * 32 + (9 * 32 + 1) * 64 + (9 * 64 + 1) * 128 + (9 * 128 + 1) * 128
    dense = (4 * 4 * 128 + 1) * 256 + (256 + 1) * 4
    assert (
        sum(weights.numel() for weights in GarbougeCNN(4, in_channels=4).parameters())
        == convolutions + dense
        == 766_692
    )


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (TimmClassifier, SMALL),
        (TimmClassifier, SMALL | {"name": "test_vit"}),
        (FrozenBackbone, SMALL),
        (GarbougeCNN, {"padding": "valid"}),
    ],
)
def test_classifiers_meet_the_contract(kind, arguments, channels):
    network = kind(num_classes=5, in_channels=channels, input_size=48, **arguments)
    assert network(torch.rand(2, channels, 48, 48)).shape == (2, 5)


@pytest.mark.parametrize("kind", [DenseDetector, FasterRCNN])
def test_detectors_meet_the_contract_with_float32_boxes_under_bfloat16(kind):
    torch.manual_seed(0)
    network = kind(
        num_classes=2, **SMALL, **({"min_score": 0} if kind is DenseDetector else {"box_batch_size_per_image": 8})
    )
    images = [torch.rand(3, 32, 2200), torch.rand(3, 32, 90)]
    targets = [
        {"boxes": torch.tensor([[2101.0, 3, 2110, 12]]), "labels": torch.tensor([1])},
        {"boxes": torch.zeros(0, 4), "labels": torch.zeros(0, dtype=int)},
    ]
    with torch.autocast("cpu", torch.bfloat16):
        assert sum(network(images, targets).values()).isfinite()
        with torch.no_grad():
            (found,) = network.eval()(images[:1])
    assert found["boxes"].dtype == torch.float32
    assert (found["boxes"] != found["boxes"].bfloat16().float()).any()
    assert set(found["labels"].tolist()) <= {0, 1}


@pytest.mark.parametrize("name", ["test_convnext", "test_convnext3", "convnext_atto", "convnextv2_atto", "test_resnet"])
def test_a_streamlined_network_has_the_values_and_gradients_of_timms(name):
    torch.manual_seed(0)
    plain = timm.layers.freeze_batch_norm_2d(timm.create_model(name))
    for values in plain.state_dict().values():  # layer scales start near 0, and norms as the identity
        values += torch.rand_like(values) * (0.5 if values.ndim == 1 else 0.01)
    ours, images = streamlined(deepcopy(plain)), torch.randn(2, 64, 64, 3).permute(0, 3, 1, 2)
    results = []
    for network in (plain, ours):
        logits = network(images)
        results.append([logits, *torch.autograd.grad(logits.square().mean(), list(network.parameters()))])
    for expected, got in zip(*results, strict=True):
        assert (got - expected).norm() <= 1e-3 * expected.norm() + 1e-5
    with torch.autocast("cpu", torch.bfloat16):
        assert (ours(images) - results[0][0]).norm() < 0.03 * results[0][0].norm()
    assert ours.state_dict().keys() == plain.state_dict().keys()


@pytest.mark.parametrize(
    ("name", "size", "trained_at"),
    [("test_resnet", 160, 128), ("test_resnet", 72, 64), ("test_resnet", 48, 48), ("test_vit", 160, 160)],
)
def test_images_are_shrunk_only_in_training(name, size, trained_at):
    network, sides = TimmClassifier(3, name, False, input_size=size, train_scale=0.8), []
    network.backbone.register_forward_pre_hook(lambda _, inputs: sides.append(inputs[0].shape[2:]))
    for training in (True, False):
        network.train(training)(torch.rand(2, 3, size, size))
    assert sides == [(trained_at, trained_at), (size, size)]


def test_gathered_roi_align_has_the_values_and_gradients_of_torchvisions():
    torch.manual_seed(0)
    names, size = ["0", "1", "2", "3"], torch.tensor([640.0, 512])
    maps = {name: torch.randn(2, 3, 128 >> n, 160 >> n, requires_grad=True) for n, name in enumerate(names)}
    at_the_edges = torch.tensor([[0, 0, 640, 512], [639.5, 511.5, 640, 512], [0, 0, 0.5, 0.5]])
    boxes = [torch.cat([(torch.rand(n, 2, 2) * size).sort(dim=1).values.flatten(1), at_the_edges]) for n in (40, 9)]
    results = []
    for kind in (MultiScaleRoIAlign, GatheredRoIAlign):
        pooled = kind(names, 7, 2)(maps, boxes, [(512, 640)] * 2)
        results.append([pooled, *torch.autograd.grad(pooled.square().sum(), list(maps.values()))])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_coco_weights_load_from_a_file(tmp_path):
    weights = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None).state_dict()
    torch.save(weights, tmp_path / "coco.pth")
    detector = FasterRCNN(1, pretrained=str(tmp_path / "coco.pth")).detector
    assert detector.backbone.part.body.conv1.weight.equal(weights["backbone.body.conv1.weight"])
    assert detector.rpn.head.cls_logits.weight.equal(weights["rpn.head.cls_logits.weight"])
    assert detector.roi_heads.box_predictor.cls_score.out_features == 2
    with pytest.raises(InputError, match="COCO weights could not be loaded"):
        FasterRCNN(1, pretrained=str(tmp_path / "absent.pth"))


def test_timm_weights_load_from_a_file_and_early_layers_can_be_frozen(tmp_path):
    weights = timm.create_model("test_convnext").state_dict()
    save_file(weights, file := str(tmp_path / "weights.safetensors"))
    for backbone in (
        kind(3, "test_convnext", file, freeze_stride=4).backbone for kind in (TimmClassifier, DenseDetector)
    ):
        assert next(backbone.parameters()).equal(weights["stem.0.weight"])
        frozen = {
            name.replace("_", ".")[:8] for name, values in backbone.named_parameters() if not values.requires_grad
        }
        assert frozen == {"stem.0.w", "stem.0.b", "stem.1.w", "stem.1.b", "stages.0"}


def test_a_weights_file_of_another_network_is_refused(tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), file := str(tmp_path / "weights.safetensors"))
    with pytest.raises(InputError, match="no weights that fit"):
        TimmClassifier(3, "test_convnext", file)


def test_faster_rcnn_learns_nothing_about_the_inside_of_a_crowd():
    torch.manual_seed(0)
    network, sampled = FasterRCNN(1, **SMALL), {}
    detector, crowd = network.detector, torch.tensor([[0.0, 0, 96, 128]])
    for name, part in (("anchors", detector.rpn), ("proposals", detector.roi_heads)):
        assign = getattr(part, f"assign_targets_to_{name}")

        def recording(candidates, *arguments, name=name, assign=assign):
            result = assign(candidates, *arguments)
            sampled[name] = candidates[0][result[name == "proposals"][0] == 0]
            return result

        setattr(part, f"assign_targets_to_{name}", recording)

    def background_in_the_crowd(ignore):
        plant = {"boxes": torch.tensor([[100.0, 10, 124, 40]]), "labels": torch.tensor([0]), "ignore": ignore}
        network([torch.rand(3, 128, 128)], [plant])
        assert all(len(boxes) for boxes in sampled.values())
        return [
            int(((boxes[:, :2] >= 0) & (boxes[:, 2:] <= crowd[:, 2:])).all(dim=1).sum()) for boxes in sampled.values()
        ]

    assert min(background_in_the_crowd(crowd[:0])) > 0
    assert background_in_the_crowd(crowd) == [0, 0]
