package admin

// servePage gives the live page's handler the path that it would see at the root.
func (c *call) servePage() error {
	r := c.r.Clone(c.r.Context())
	r.URL.Path, r.URL.RawPath = "/"+c.route.path, ""
	c.live.ServeHTTP(c.w, r)
	return nil
}
