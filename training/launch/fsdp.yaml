# Weights, gradients and moments are sharded over the GPUs. For ShapeLLM's full tuning.
# On several machines, give --num_machines, --num_processes, --machine_rank and --main_process_ip.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 8
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
same_network: true
# The recipe sets the precision.
mixed_precision: "no"
use_cpu: false
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT
  # Every process loads the weights itself, and the recipe does the checkpointing.
  fsdp_cpu_ram_efficient_loading: false
  fsdp_activation_checkpointing: false
  fsdp_offload_params: false
