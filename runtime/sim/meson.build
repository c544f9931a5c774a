library_sources += files(
  'addresses.c', 'barriers.c', 'cards.c', 'copies.c', 'decode.c', 'device.c', 'floats.c', 'global_races.c', 'integers.c',
  'lanes.c', 'mbarriers.c', 'memory.c', 'mma.c', 'parse.c', 'races.c', 'reals.c', 'report.c', 'schedule.c',
  'tensor_core.c', 'tensor_map.c', 'tokens.c', 'wgmma.c',
)
