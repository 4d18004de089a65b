// Each job makes templates that are named after the case's sandbox.
import { randomUUID } from 'node:crypto'
import { Template } from 'e2b'
import { host } from '../../test/js/helpers.js'
import { onHost } from './clients.js'
import { manyLocalFiles, MiB, numbers } from './files.js'

// The first step misses the cache, and so do all after it.
const cold = (options) => Template(options).fromBaseImage().runCmd(`echo ${randomUUID()}`)
const dockerfile = (steps) => `{ echo FROM e2bdev/base; echo WORKDIR /home/user; echo RUN echo $$; ${steps}; } >Dockerfile; e2b template create $ID`
const countIn = (script) => onHost(`hutch run -T $ID bash -c '${script}'; hutch templates rm $ID >/dev/null`)

export default {
  'build N steps': {
    usual: 2,
    js: ({ id, size }) => Template.build(numbers(size).reduce((template, i) => template.runCmd(`touch ${i}`), cold()), id),
    hutch: `hutch templates build $ID --run "echo $$" $(seq -f '--run=>%g' $SIZE)`,
    e2b: dockerfile('seq -f "RUN touch %g" $SIZE'),
    check: countIn('ls | wc -l'),
  },
  'copy N files into a build': {
    usual: 200,
    prepare: manyLocalFiles,
    js: ({ id, dir }) => Template.build(cold({ fileContextPath: dir }).copy('.', 'wide'), id),
    e2b: dockerfile('echo COPY . wide'),
    check: countIn('find wide -type f -size 2000c | wc -l'),
  },
  'import N MiB': {
    usual: 5,
    each: MiB,
    prepare: 'tools="/bin/bash /bin/sh $(which cat chmod chown find id ln mkdir stat)"; tar -chf root.tar $tools $(ldd $tools | grep -o "/lib[^ ]*" | sort -u)',
    before: onHost('hutch cp $ID:root.tar .; head -c ${SIZE}M /dev/urandom >large; tar -rf root.tar large'),
    hutch: 'hutch templates import $ID root.tar',
    check: countIn('stat -c %s /large'),
  },
  'list N templates': {
    usual: 1,
    prepare: ({ b, id, size }) =>
      Promise.all(
        numbers(size).map(async (i) => {
          await Template.build(Template().fromBaseImage(), `${id}-${i}`)
          b.after(() => host('hutch', 'templates', 'rm', `${id}-${i}`))
        }),
      ),
    python: true,
    hutch: 'hutch templates ls | grep -c $ID',
    e2b: 'e2b template list | grep -c $ID',
  },
  'assign N tags': {
    usual: 10,
    async prepare({ b, id }) {
      await Template.build(Template().fromBaseImage(), id)
      b.after(() => host('hutch', 'templates', 'rm', id))
    },
    js: ({ id, size }) => Template.assignTags(id, numbers(size).map((i) => `v${i}`)),
    hutch: 'hutch templates tag $ID $(seq -f v%g $SIZE)',
    async check({ id }) {
      const tags = (await Template.getTags(id)).map(({ tag }) => tag).filter((tag) => tag !== 'default')
      await Template.removeTags(id, tags)
      return tags.length
    },
  },
}
