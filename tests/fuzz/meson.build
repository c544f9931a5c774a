# NAME.c is a target and NAME/ holds its seeds. 'sources' adds files from outside the library.
fuzz_targets = {
  'ptx': {'rounds': 20000},
  'epilogue': {'rounds': 20000},
  'tile': {'rounds': 5000},
  'cache_entry': {},
}

foreach name, target : fuzz_targets
  sources = [name + '.c', target.get('sources', [])]
  if get_option('libfuzzer')
    executable('fuzz-' + name, sources, dependencies: internals_dep, link_args: '-fsanitize=fuzzer')
  else
    test('fuzz-' + name, executable('fuzz-' + name, sources, 'driver.c', dependencies: internals_dep),
         args: [meson.current_source_dir() / name, target.get('rounds', 2000).to_string()],
         workdir: meson.current_build_dir(), suite: 'fuzz', timeout: 120)
  endif
endforeach
