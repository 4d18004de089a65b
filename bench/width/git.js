// Each job works on a repository at ~/wide, whose files are all new in each round.
const repository = {
  usual: 50,
  before: `rm -rf wide; git init -q wide; cd wide; git config user.name Bench; git config user.email bench@example.com
    head -c $((SIZE * 2000)) /dev/urandom | split -b 2000 -a 5`,
}

export default {
  'git status of N files': {
    ...repository,
    js: async ({ sandbox }) => (await sandbox.git.status('wide')).untrackedCount,
  },
  'git add and commit N files': {
    ...repository,
    usual: 10,
    async js({ sandbox: { git } }) {
      await git.add('wide')
      await git.commit('wide', 'all')
    },
    check: 'git -C wide ls-tree HEAD | wc -l',
  },
}
