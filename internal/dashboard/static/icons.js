import { html } from './view.js'

const outlines = {
  sandboxes: 'M8 1.8 13.5 4.8v6.4L8 14.2 2.5 11.2V4.8zM2.7 5 8 8l5.3-3M8 8v6',
  templates: 'M8 2 14 5 8 8 2 5zM2 8l6 3 6-3M2 11l6 3 6-3',
  snapshots: 'M2 5h2.5l1-2h5l1 2H14v8H2zM8 6.5a2.2 2.2 0 1 0 .01 0',
  volumes: 'M3 4c0-2.7 10-2.7 10 0S3 6.7 3 4v8c0 2.7 10 2.7 10 0V4M3 8c0 2.7 10 2.7 10 0',
  keys: 'M5 8a3 3 0 1 0 .01 0M7.2 8.8 13.5 2.5M11.5 4.5l2 2',
  nodes: 'M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.5M4.5 11.25h.5',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  resume: 'M5 3v10l8-5z',
  fork: 'M8 14V9L3.5 5V2.5M8 9l4.5-4V2.5',
  remove: 'M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9',
  add: 'M8 3v10M3 8h10',
  folder: 'M2 3.5h4l1.5 2H14V13H2z',
  file: 'M3.5 2H9l3.5 3.5V14h-9zM9 2v3.5h3.5',
  upload: 'M8 10.5v-8M5 5.5l3-3 3 3M2.5 10.5v3h11v-3',
  download: 'M8 2.5v8M5 7.5l3 3 3-3M2.5 10.5v3h11v-3',
  open: 'M6.5 3H3v10h10V9.5M9.5 2.5h4v4M13.5 2.5 8 8',
  terminal: 'M3 4.5 6.5 8 3 11.5M8.5 12H13',
}

export const Icon = ({ name }) => html`<svg class="icon ${name}" viewBox="0 0 16 16" aria-hidden="true"><path d=${outlines[name]} /></svg>`
