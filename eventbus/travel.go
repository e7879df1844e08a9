package eventbus

// checkTravel has the cluster log what a consumer's types would lose between nodes.
func (b *Bus) checkTravel(of types) {
	for _, t := range []bodyType{of.body, of.reply} {
		if t != nil {
			b.rt.Cluster.CheckType(t.Type)
		}
	}
}
