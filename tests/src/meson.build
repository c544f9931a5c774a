subdir('recipes')
