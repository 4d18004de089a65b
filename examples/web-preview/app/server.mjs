// Reads the page for each request, so that an edit shows at once.
import { readFile } from 'node:fs/promises'
import { createServer } from 'node:http'

createServer(async (request, response) => {
  response.setHeader('Content-Type', 'text/html; charset=utf-8')
  response.end(await readFile('index.html'))
}).listen(3000)
