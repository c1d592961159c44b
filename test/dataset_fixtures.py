"""A data folder with a few made-up records in each dataset's format, and a mock chat server.

PYTEST_DONT_REWRITE
"""

import json
import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import h5py
import numpy as np
import pytest
import torch
from model_fixtures import CUBE
from scipy import sparse

from leo_ros.cli.main import main
from leo_ros_training.datasets import shapes

SCAN, RSCAN = "scene0011_00", "1776ad80"
LONG = "It is a chair. " + " ".join(f"Sentence number {i} says more." for i in range(60))
QUARTER = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


def put(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(value, str):
        path.write_text(value)
    elif path.suffix == ".json":
        path.write_text(json.dumps(value))
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(x) + "\n" for x in value))
    elif path.suffix in (".pt", ".pth"):
        torch.save(value, path)
    elif path.suffix == ".npy":
        np.save(path, value)
    else:
        path.write_bytes(pickle.dumps(value))
    return path


def room(count=4):
    """Object i fills the unit cube at x = 2i. The last 40 points belong to none."""
    corners = np.array(np.meshgrid(*[(0, 1)] * 3)).reshape(3, 8).T
    ids = np.repeat([*range(count), -100], 40)
    xyz = np.tile(corners, (5 * count + 5, 1)) + np.outer(2 * ids.clip(0), (1, 0, 0))
    return xyz.astype(np.float32), np.full(xyz.shape, (255.0, 0, 10)), ids


def blob(kind, count=600, seed=0):
    """A rod, or a ball."""
    return np.random.default_rng(seed).normal(size=(count, 3)) * (1, 1 if kind else 0.03, 1)


def write_scans(root):
    xyz, rgb, ids = room()
    put(root / f"scannet/scan_data/pcd_with_global_alignment/{SCAN}.pth", (xyz, rgb, 0 * ids, ids))
    (root / "scannet/mask").mkdir()
    masks = np.array([ids == 3, ids == 77, ids == 1, (ids == 0) | (ids == 2)], float)
    sparse.save_npz(root / f"scannet/mask/{SCAN}.mask.npz", sparse.csr_matrix(masks))
    folder = root / "3rscan/3RScan-ours-align" / RSCAN
    put(folder / "pcd-align.pth", (xyz, rgb, ids + 1))
    labels = {1: "floor", 2: "chair", 3: "office chair", 4: "sofa", 9: "lamp"}
    put(folder / "inst_to_label.pth", {np.int64(id): label for id, label in labels.items()})
    looks = {"color": ["red"], "lexical": ["rigid"]}
    objects = [{"id": str(id), "label": x, "attributes": looks} for id, x in labels.items()]
    put(root / "3DSSG/objects.json", {"scans": [{"scan": RSCAN, "objects": objects}]})
    edges = [[2, 1, 15, "standing on"], [2, 4, 2, "left"], [2, 50, 6, "close by"]]
    put(root / "3DSSG/relationships.json", {"scans": [{"scan": RSCAN, "relationships": edges}]})


def write_alignment(folder):
    rows = "".join(f'u{i % 2},"""a cup, red"""\n' for i in range(1002))
    put(folder / "obj_caption/Cap3D_automated_Objaverse_no3Dword.csv", rows)
    for i in range(2):
        cloud = torch.tensor(np.hstack([blob(i), np.full((600, 3), 255)]).T)
        put(folder / f"obj_caption/Cap3D_pcs_pt/u{i}.pt", cloud)
    own = folder / "obj_scene_caption"
    for kind in ("nr3d", "sr3d+"):
        record = {"scan_id": SCAN, "target_id": "2", "utterance": "the far one"}
        put(own / f"scannet_referit3d_{kind}_train.json", [record])
    put(own / "3rscan_scanscribe.json", [{"scan_id": RSCAN, "object_id": 2, "sentence": LONG}])
    put(own / "3rscan_prompted.json", {RSCAN: {"office chair-3": [{"response": "It is red."}]}})
    for split in ("train", "val"):
        record = {"query": "{'sofa-4': {}, 'chair-2': {}}", "response": LONG}
        put(folder / f"scene_caption/3rscan_scenecap_{split}.json", {RSCAN: [record]})


def write_instructions(folder):
    said = [(1, "a red chair"), (1, "it is red"), (2, "a tall shelf")]
    refer = [
        {"scan_id": SCAN, "target_id": i, "instance_type": "x", "utterance": text}
        for i, text in said
    ]
    corpus = {
        f"{SCAN}|1|x": ["sos this is a red chair . it is by the wall . eos"],
        f"{SCAN}|2|x": ["sos a tall shelf stands there eos"],
    }
    put(folder / "scan2cap/scanrefer_corpus.json", corpus)
    put(folder / "sqa3d/axisAlignment.pth", {SCAN: QUARTER})
    for split in ("train", "val", "test"):
        put(folder / f"scan2cap/scanrefer_{split}.json", refer)
        asked = [("Which colour?", ["dark brown ", "brown"]), ("How many?", ["2"])]
        records = [
            {"scene_id": SCAN, "question": q, "answers": a, "object_ids": [3]} for q, a in asked
        ]
        put(folder / f"scanqa/ScanQA_v1.0_{split}.json", records)
        question = {
            "question_id": 7,
            "situation": "I am facing my TV.",
            "alternative_situation": ["I sit."],
            "question": "What is behind me?",
        }
        answer = {
            "question_id": 7,
            "scene_id": SCAN,
            "answers": [{"answer": "brown"}],
            "position": {"z": 0, "y": 0, "x": 1},
            "rotation": {"_w": 1, "_x": 0, "_y": 0, "_z": 0},
        }
        name = f"sqa3d/v1_balanced_%s_{split}_scannetv2.json"
        put(folder / (name % "questions"), {"questions": [question]})
        put(folder / (name % "sqa_annotations"), {"annotations": [answer]})
        talk = [{"role": ("Human", "Robot")[i % 2], "content": f"{i} "} for i in range(5)]
        for file, response in {
            "3rscanqa/3rscan_qa": {"Q": "Colour?", "A": ["red"], "T": "sofa-4, none, bed-77"},
            "planning/3rscan_plan": {"instruction": "Tidy Up", "plan": "1. Sweep."},
            "dialogue/3rscan_dialog": talk,
        }.items():
            put(folder / f"{file}_{split}.json", {RSCAN: {"response": [response]}})


def write_demonstrations(folder):
    xyz, rgb, ids = room(2)
    for house in ("17DRP5sb8fy", "other"):
        clouds = np.array([np.ones((5, 7)), np.ones((9, 7))], object)
        put(folder / f"mp3d_objnav/mp3d_obj/{house}/objects.npy", clouds)
        at = {"position": [1, 2, 3], "rotation": [0, 1, 0, 0]}
        steps = [[at, move] for move in ("turn_left", "move_forward", "stop")]
        demo = folder / f"mp3d_objnav/demos/{house}/0"
        put(demo / "demo.json", {"scene_id": house, "goal": "bed", "agent": steps})
        (demo / "images").mkdir()
        for i in range(3):
            cv2.imwrite(str(demo / f"images/{i:04}.png"), np.full((4, 4, 3), (9, 0, 0), np.uint8))
    seen = {"pointcloud": xyz, "colorcloud": rgb, "segmentcloud": ids.clip(0)[:, None]}
    seen["colormap"] = np.zeros((8, 4, 3), np.uint8)
    act = {"pose0": (np.array([0.3, 0.1, 0]), (0, 0, 0, 1)), "pose1": ((0.5, 0, 0), (0, 0, 1, 1))}
    steps = [
        {"obs": seen, "act": action, "info": {"lang_goal": goal}}
        for action, goal in ((act, "pack it"), (None, "done packing"))
    ]
    for name in ("000099-200", "000100-000001"):
        put(folder / f"cliport/demos/packing/{name}.pkl", steps)


def write_shapes(root):
    def feature(value):
        return dict.fromkeys(("prompt_avg", "original"), np.full((1, 1280), value, np.float32))

    meta, rgb = root / "OpenShape/meta_data", np.full((600, 3), 0.5)
    stored = {
        **{"xyz": blob(0), "rgb": rgb, "text": ["cup"], "text_feat": [feature(1)]},
        **{"blip_caption": "a cup", "blip_caption_feat": feature(2), "msft_caption": ""},
        **{"retrieval_text": ["a", "b"], "retrieval_text_feat": [feature(3), feature(4)]},
        **{"image_feat": np.ones((12, 1280)), "thumbnail_feat": np.zeros(1280)},
    }
    listed = [{"dataset": x, "group": "g", "id": x} for x in ("Objaverse", "ABO")]
    for x in ("Objaverse", "ABO"):
        put(root / f"OpenShape/objaverse-processed/merged_for_training_final/{x}/g/{x}.npy", stored)
    put(meta / "split/train_all.json", listed)
    put(meta / "gpt4_filtering.json", {"Objaverse": {"flag": "N"}})
    path = "/mnt/data/objaverse-processed/merged_for_training_final/Objaverse/g/Objaverse.npy"
    put(meta / "split/lvis.json", [{"data_path": path, "category": x} for x in ("mug", "cup")])
    classes = np.random.default_rng(0).normal(size=(15, 1, 1280))
    put(meta / "lvis_cat_name_pt_feat.npy", classes[:2, 0])
    named = {x: {"open_clip_text_feat": y} for x, y in zip(shapes.SCANNED, classes, strict=True)}
    put(meta / "modelnet40/cat_name_pt_feat.npy", named)
    put(meta / "modelnet40/test_split.json", [{"name": x, "category": x} for x in named])
    put(meta / "modelnet40/test_pc.npy", [{"xyz": blob(0), "rgb": 204 * rgb}] * 15)
    put(meta / "scanobjectnn/cat_name_pt_feat.npy", dict(sorted(named.items())))
    put(meta / "scanobjectnn/xyz_label.npy", {"xyz": [blob(0)], "label": np.array([10])})

    folder, folds = root / "ModelNet/modelnet40_normal_resampled", {}
    put(folder / "modelnet40_shape_names.txt", "plate\nball\n")
    for seed, split in enumerate(("train", "test")):
        clouds = [np.tile(blob(kind, seed=seed), 2) for kind in range(2)]
        labels = [np.array([kind], np.int32) for kind in range(2)]
        put(folder / f"modelnet40_{split}_8192pts_fps.dat", [clouds, labels])
        folds[split] = [(clouds[kind], kind, 30 + kind) for kind in range(2)]
        for name in shapes.SCANNED_FILES.values():
            path = root / "ScanObjectNN" / name.format(split.replace("train", "training"))
            path.parent.mkdir(parents=True, exist_ok=True)
            with h5py.File(path, "w") as file:
                file["data"], file["label"] = [blob(0)], [4]
    for name in ("5way_10shot", "5way_20shot", "10way_10shot", "10way_20shot"):
        put(root / f"ModelNetFewshot/{name}/0.pkl", folds)


def write_objects(root):
    rows = np.hstack([blob(1), np.full((600, 3), 0.5)])
    put(root / "shapellm/cap3d_pcs/u.pt", torch.tensor(rows.T))
    put(root / "shapellm/gapartnet_pcs/Box_1_0_0.npy", rows)
    put(root / "eval/3d-mm-vet/points/000.npy", rows)
    talk = [{"from": "human", "value": "<point>\nWhat?"}, {"from": "gpt", "value": "A ball."}]
    for name in ("785k", "sft_45k"):
        records = [{"point": "u.pt", "conversations": talk}]
        records.append(records[0] | {"rotation": [0, 0, 90]})
        put(root / f"shapellm/cap3d_objaverse_{name}.json", records)
    record = {"point": "Box_1_0_0.npy", "conversations": talk}
    put(root / "shapellm/gapartnet_sft_27k_openai.json", [record])
    far = (np.array(CUBE) + 3).tolist()
    parts = [("Box", [CUBE]), ("Box", [CUBE, far]), ("Toilet", [far]), ("Laptop", [CUBE])]
    abilities = [("Knowledge", None), ("Knowledge", None), ("Spatial Recognition", None)]
    for name, cloud, cases in (
        ("gapartnet", "Box_1_0_0.npy", parts),
        ("3d-mm-vet", "000.npy", abilities),
    ):
        asked = [
            {"question_id": i, "point": cloud, "text": "Where?", "category": category}
            for i, (category, _) in enumerate(cases)
        ]
        put(root / f"eval/{name}/question.jsonl", asked)
        truths = [x | {"text": f"truth {i}", "bboxes": cases[i][1]} for i, x in enumerate(asked)]
        put(root / f"eval/{name}/gt.jsonl", truths)
    asset = root / "gapartnet_assets/7"
    put(asset / "lid.obj", "v 0 0 1\nv 2 0 1\nv 0 3 1\nv 2 3 1\nf 1 2 3\nf 2 4 3\n")
    put(asset / "meta.json", {"model_cat": "Box"})
    mesh = '<visual><geometry><mesh filename="lid.obj"/></geometry></visual>'
    put(
        asset / "mobility_annotation_gapartnet.urdf", f'<robot><link name="a">{mesh}</link></robot>'
    )
    corners = [[x, y, z] for z in (1, 0.9) for x, y in ((0, 3), (2, 3), (2, 0), (0, 0))]
    link = {"is_gapart": True, "category": "hinge_lid", "bbox": corners}
    put(asset / "link_annotation_gapartnet.json", [link, {"is_gapart": False}])


@pytest.fixture(scope="session")
def data_folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    write_scans(root)
    write_alignment(root / "annotations/alignment")
    write_instructions(root / "annotations/instruction")
    write_demonstrations(root / "annotations/instruction")
    write_shapes(root)
    write_objects(root)
    return root


@pytest.fixture
def command(capsys):
    """Runs leo with --json, and gives its exit code and its value."""
    return lambda *words: (main([*map(str, words), "--json"]), json.loads(capsys.readouterr().out))


class _Completions(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        said = self.server.reply(body["messages"][-1]["content"])
        choice = {"message": {"role": "assistant", "content": said}, "finish_reason": "stop"}
        self.send_response(said if isinstance(said, int) else 200)
        self.end_headers()
        self.wfile.write(
            b"no" if isinstance(said, int) else json.dumps({"choices": [choice]}).encode()
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """Set `reply`, from the last message's content to a text or an HTTP status."""
    with HTTPServer(("127.0.0.1", 0), _Completions) as mock:
        mock.requests, mock.url = [], f"http://127.0.0.1:{mock.server_port}/v1"
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.shutdown()
