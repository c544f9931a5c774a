interpreter = import('python').find_installation(pure: false)
cc.has_header('dlpack/dlpack.h', required: true)

# One wheel serves every Python from 3.10 on. Older Meson cannot name the file so, but builds the same code.
stable_abi = {'c_args': '-DPy_LIMITED_API=0x030a0000'}
if meson.version().version_compare('>=1.3')
  stable_abi = {'limited_api': '3.10'}
endif

interpreter.extension_module('_native', 'native/calls.c', 'native/convert.c', 'native/device.c', 'native/module.c',
                             dependencies: [internals_dep, interpreter.dependency()], kwargs: stable_abi,
                             link_args: '-Wl,--exclude-libs,ALL', subdir: 'tilegen', install: true,
                             install_tag: 'python-runtime')
install_subdir('tilegen', install_dir: interpreter.get_install_dir(), exclude_directories: '__pycache__',
               install_tag: 'python-runtime')
