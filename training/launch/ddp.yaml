# Each GPU holds the whole model. For LEO, ReCon++, and ShapeLLM's alignment and LoRA.
# On several machines, give --num_machines, --num_processes, --machine_rank and --main_process_ip.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 4
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
same_network: true
# The recipe sets the precision.
mixed_precision: "no"
use_cpu: false
