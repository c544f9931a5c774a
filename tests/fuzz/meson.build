# NAME.c is a target and NAME/ holds its seeds. 'parts' is what it links, by default the library.
fuzz_targets = {
  'npy': {'parts': cli_dep, 'rounds': 20000},
  'shapes': {'parts': cli_dep, 'rounds': 20000},
  'ptx': {'rounds': 20000},
  'epilogue': {'rounds': 20000},
  'tile': {'rounds': 5000},
  'cache_entry': {},
  'tuning': {},
}

foreach name, target : fuzz_targets
  sources = name + '.c'
  parts = target.get('parts', internals_dep)
  if get_option('libfuzzer')
    executable('fuzz-' + name, sources, dependencies: parts, link_args: '-fsanitize=fuzzer')
  else
    test('fuzz-' + name, executable('fuzz-' + name, sources, 'driver.c', dependencies: parts),
         args: [meson.current_source_dir() / name, target.get('rounds', 2000).to_string()],
         workdir: meson.current_build_dir(), suite: 'fuzz', timeout: 120)
  endif
endforeach
