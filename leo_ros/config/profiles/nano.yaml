# The small shipped model does everything: on any CPU, and on a GPU if there is one.
version: 1
runtime:
  device: auto
