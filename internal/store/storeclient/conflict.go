package storeclient

// WhileInConflict calls try, which reads and then commits by compare-and-set, again for as long as that fails with
// storage.ErrConflict. It pauses in between, and gives up after some seconds.
func (c *Client) WhileInConflict(try func() error) error { return c.whileInConflict(try) }
