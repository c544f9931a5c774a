templates = configuration_data()
foreach name, file : {'HEADER_TEMPLATE': 'header.h.in', 'SOURCE_TEMPLATE': 'source.c.in'}
  text = import('fs').read(file).replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
  templates.set(name, '"' + text + '"')
endforeach
configure_file(output: 'templates.h', configuration: templates)
library_sources += files('export.c', 'grid.c', 'kernel.c', 'product.c', 'tile.c', 'trace.c')
