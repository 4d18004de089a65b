package datadir

import "encoding/json"

const membershipFile = "membership.json"

// Membership is what makes a data directory one node of one cluster.
type Membership struct {
	Name string `json:"name"`
	// Installation is as it was read from Bucket.
	Installation string `json:"installation"`
	Bucket       string `json:"bucket"`
}

// Membership returns what KeepMembership was last given, or fs.ErrNotExist.
func (d Dir) Membership() (m Membership, err error) {
	text, err := d.read(membershipFile)
	if err != nil {
		return m, err
	}
	return m, json.Unmarshal([]byte(text), &m)
}

// KeepMembership records the node's place in its cluster.
func (o *Owned) KeepMembership(m Membership) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return o.write(membershipFile, string(text))
}

// HasStore reports whether a server with a database has used the directory.
func (d Dir) HasStore() bool { return d.has(Store) }
