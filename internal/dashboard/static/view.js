// The view library. Whatever goes into an html`` template stays text.
import htm from './lib/htm.js'
import { h } from './lib/preact.js'

export { render } from './lib/preact.js'
export { useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState } from './lib/preact-hooks.js'
export const html = htm.bind(h)
