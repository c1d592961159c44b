# The released LEO and ShapeLLM talk, in 16 bits; nano acts. Needs an NVIDIA GPU with 24 GB.
version: 1
runtime:
  device: gpu
scene_model:
  checkpoint: hf://datasets/huangjy-pku/LEO_data/sft_noact.pth
  pointnet: hf://datasets/huangjy-pku/LEO_data/pointnetpp_vil3dref.pth
  llm: hf://huangjy-pku/vicuna-7b
  bits: 16
object_model:
  checkpoint: hf://qizekun/ShapeLLM_7B_general_v1.0
  encoder: hf://qizekun/ReConV2/zeroshot/large/best_lvis.pth
  bits: 16
