import js from '@eslint/js'
import globals from 'globals'

export default [
  { ignores: ['.cache', '.venv', 'bin', 'internal/dashboard/static/lib'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { eqeqeq: 'error', 'prefer-const': 'error' } },
  { files: ['internal/dashboard/**', 'test/js/dashboard*'], languageOptions: { globals: globals.browser } },
]
