// Each job through each client at ten times its usual size; see ../width/rows.js.
import commands from '../width/commands.js'
import files from '../width/files.js'
import git from '../width/git.js'
import ports from '../width/ports.js'
import { rowsOf } from '../width/rows.js'
import sandboxes from '../width/sandboxes.js'
import templates from '../width/templates.js'
import volumes from '../width/volumes.js'

export default rowsOf({ ...files, ...git, ...commands, ...ports, ...volumes, ...sandboxes, ...templates })
