// Who is signed in: {key, admin, team}. It lies in web storage, which belongs to
// this origin alone. A cookie would be shared with the pages of sandboxes.
const item = 'hutch.session'

export const session = JSON.parse(sessionStorage.getItem(item) ?? localStorage.getItem(item))

export function signIn(who, remember) {
  const storage = remember ? localStorage : sessionStorage
  storage.setItem(item, JSON.stringify(who))
  location.reload()
}

export function switchTeam(team) {
  location.hash = '#/sandboxes'
  signIn({ ...session, team }, sessionStorage.getItem(item) === null)
}

export function signOut() {
  sessionStorage.removeItem(item)
  localStorage.removeItem(item)
  location.reload()
}

// Another tab has signed out, or switched teams.
addEventListener('storage', (event) => event.key === item && location.reload())
