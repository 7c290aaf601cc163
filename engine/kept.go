package engine

import "encoding/json"

// keptInit is what a record and a report need of an initialisation whose snapshot comes from the disk.
type keptInit struct {
	Seed   []byte
	WarmUp WarmUp
}

// MarshalBinary and UnmarshalBinary implement sandbox.Keepable.
func (h *initHost) MarshalBinary() ([]byte, error) {
	return json.Marshal(keptInit{h.random.seed, h.warmUp})
}

func (h *initHost) UnmarshalBinary(data []byte) error {
	var kept keptInit
	if err := json.Unmarshal(data, &kept); err != nil {
		return err
	}
	h.random.seed, h.warmUp = kept.Seed, kept.WarmUp
	return nil
}

// keepsSnapshotOf leaves out Binding hooks, since a snapshot holds a Config and their cache may be public.
func (r *Runtime) keepsSnapshotOf(h Hook) bool {
	return !h.Binding && r.keepSnapshot != nil && r.keepSnapshot(h)
}
