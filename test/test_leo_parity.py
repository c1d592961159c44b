"""LEO against the outputs of its authors' code."""

import numpy as np
import pytest
import torch
from parity_vectors import assert_close, filled, tensors, vectors

from leo_ros.models import points
from leo_ros.models.leo import inputs
from leo_ros.models.leo.config import PointNetConfig, SceneConfig
from leo_ros.models.leo.pointnet import PointNet
from leo_ros.models.leo.scene_encoder import SceneEncoder, fourier, pairwise

TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def pointnet():
    return filled(PointNet(PointNetConfig()), "pcd_encoder.obj_encoder.pcd_net.")


@pytest.fixture(scope="module")
def scene(pointnet):
    """The scene vectors, with the scene encoder's arguments."""
    v = vectors("leo/scene")
    grouped = inputs.group(v["obj_fts"].reshape(-1, 1024, 6), PointNetConfig())
    pose = np.concatenate([v["anchor_locs"], v["anchor_orientation"]], -1)
    features = pointnet(*tensors(*grouped)).view(2, 60, -1)
    return v | {"arguments": (features, *tensors(v["obj_locs"], v["obj_masks"], pose))}


def test_parity_preprocess():
    v = vectors("leo/preprocess")
    for i, instance in enumerate(np.unique(v["instance"][v["instance"] >= 0])):
        xyz, rgb = v["xyz"][v["instance"] == instance], v["rgb"][v["instance"] == instance]
        cloud = inputs.object_cloud(xyz, rgb, v["sample_idx"][i])
        assert_close(cloud, v["out_obj_fts"][i], TOLERANCE)
        assert_close(inputs.object_location(xyz), v["out_obj_locs"][i], TOLERANCE)
    assert i == 2


def test_parity_pointnet(pointnet):
    v = vectors("leo/pointnet")
    grouped = inputs.group(v["obj_fts"], PointNetConfig())
    stages = []
    hooks = [
        s.register_forward_hook(lambda *call: stages.append(call[2])) for s in pointnet.encoder
    ]
    assert_close(pointnet(*tensors(*grouped)), v["out_features"], TOLERANCE)
    for hook in hooks:
        hook.remove()
    xyz = v["obj_fts"][..., :3]
    for stage in (1, 2):
        xyz = points.gather(xyz, grouped[2 * stage - 1])
        assert_close(xyz, v[f"out_centres{stage}"], TOLERANCE)
        np.testing.assert_array_equal(grouped[2 * stage], v[f"out_ball{stage}"])
        assert_close(stages[stage - 1].transpose(1, 2), v[f"out_sa{stage}"], TOLERANCE)


def test_parity_scene_encoder(scene):
    encoder = filled(SceneEncoder(SceneConfig()), "pcd_encoder.")
    *objects, pose = scene["arguments"]
    real = scene["out_token_mask"]
    np.testing.assert_array_equal(real[:, 1:], scene["obj_masks"])
    first = []
    encoder.spatial_encoder[0].register_forward_pre_hook(lambda _, given: first.append(given[0]))
    assert_close(encoder(*objects, pose)[real], scene["out_tokens_pose"][real], TOLERANCE)
    assert_close(first[0][real], scene["out_layer0_input"][real], TOLERANCE)
    no_pose = torch.from_numpy(inputs.NO_POSE).expand(2, 7)
    assert_close(encoder(*objects, no_pose)[real], scene["out_tokens_nopose"][real], TOLERANCE)
    assert_close(fourier(pose[:, 3:]), scene["out_fourier"], TOLERANCE)
    centres = torch.cat([pose[:, None, :3], objects[1][..., :3]], 1)
    assert_close(pairwise(centres), scene["out_pairwise"], TOLERANCE)
