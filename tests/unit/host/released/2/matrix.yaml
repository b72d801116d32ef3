schema: 1
expectations: [expectations.toml]

defaults:
  python: 3.11

devices:
  cpu:
    runner: [ubuntu-latest]
  acme:
    device_type: cpu
    setup: [json, "gc:collect"]
    base_image: images.example/acme:1
  xpu:
    card_nodes: /dev/xyz[0-9]*
    card_count: 2
    visible_variable: XYZ_VISIBLE_DEVICES
    mounts: ["data:/data:ro"]

frameworks:
  torch:
    version: 2.13.0
    packages: ["torch=={version}+cpu"]
  nano:
    adapter: acme.adapter:NanoAdapter
    packages: [nano]

cells:
  torch_cpu:
    extra_modes: {cudagraphs: {like: aot_eager}}
    extra_cases: [cases]
    modes: [eager]
    deselect: [left_out]

exclude:
  - {framework: nano, device: acme}
  - {framework: nano, device: xpu}
