library_sources += files('candidates.c', 'choose.c', 'cost.c', 'cost_block.c', 'cost_registers.c', 'neighbours.c')
