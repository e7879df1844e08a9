package eventbus

// checkTravel has the cluster log the fields of a consumer's types that cannot travel between nodes.
func (b *Bus) checkTravel(of types) {
	for _, t := range []bodyType{of.body, of.reply} {
		if t != nil {
			b.rt.Cluster.CheckType(t.Type)
		}
	}
}
