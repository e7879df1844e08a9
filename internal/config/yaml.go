package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxExpanded is the most JSON that a YAML file may stand for. A file without aliases stays under it.
const maxExpanded = 8 << 20

func parseYAML(text []byte) (*value, error) {
	root, err := readDocument(text)
	if root == nil {
		return &value{line: 1, literal: "null"}, err
	}
	c := converter{anchors: map[*yaml.Node]*anchor{}}
	return c.convert(root, 0)
}

// converter turns YAML nodes into values. It measures what the aliases stand for, and never expands one.
type converter struct {
	anchors map[*yaml.Node]*anchor // those whose value is complete
	size    int                    // of the JSON so far, with the keys that a merge overrides
	deepest int                    // the depth reached since the innermost open anchor began
}

type anchor struct {
	value       *value
	size, depth int
}

func (c *converter) grow(size, depth, line int) error {
	c.size, c.deepest = c.size+size, max(c.deepest, depth)
	switch {
	case c.size > maxExpanded:
		return fmt.Errorf("line %d: aliasing and merging expand the file beyond the limit of 8 MiB", line)
	case depth > maxDepth:
		return errTooDeep(line)
	}
	return nil
}

func (c *converter) convert(node *yaml.Node, depth int) (*value, error) {
	if node.Kind == yaml.AliasNode {
		return c.alias(node, depth)
	}
	size, deepest := c.size, c.deepest
	c.deepest = depth
	v, err := c.content(node, depth)
	if node.Anchor != "" {
		c.anchors[node] = &anchor{v, c.size - size, c.deepest - depth}
	}
	c.deepest = max(c.deepest, deepest)
	return v, err
}

func (c *converter) alias(node *yaml.Node, depth int) (*value, error) {
	a := c.anchors[node.Alias]
	switch {
	case a == nil && node.Alias.Kind == yaml.ScalarNode: // the anchor is on a key
		return c.convert(node.Alias, depth)
	case a == nil:
		return nil, fmt.Errorf("line %d: the anchor %.100q contains itself", node.Line, node.Value)
	}
	a.value.aliased = true
	return a.value, c.grow(a.size, depth+a.depth, node.Line)
}

func (c *converter) content(node *yaml.Node, depth int) (*value, error) {
	if node.Kind == yaml.ScalarNode {
		v, err := scalarOf(node)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", node.Line, err)
		}
		return v, c.grow(len(v.literal)+1, depth, node.Line)
	}
	if err := c.grow(2, depth+1, node.Line); err != nil {
		return nil, err
	}
	if node.Kind == yaml.MappingNode {
		return c.mapping(node, depth+1)
	}
	v := &value{kind: array, line: node.Line}
	for _, item := range node.Content {
		converted, err := c.convert(item, depth+1)
		if err != nil {
			return nil, err
		}
		v.members = append(v.members, &member{line: item.Line, value: converted, alias: item.Kind == yaml.AliasNode})
	}
	return v, nil
}

// mapping keeps each key as the text that was written.
func (c *converter) mapping(node *yaml.Node, depth int) (*value, error) {
	v := &value{kind: object, line: node.Line}
	seen := map[string]bool{}
	var merged *value
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: a key must be plain text", key.Line)
		} else if seen[key.Value] {
			return nil, errTwice(key.Line, key.Value)
		}
		seen[key.Value] = true
		converted, err := c.convert(pair[1], depth)
		if err != nil {
			return nil, err
		}
		if key.Value == "<<" && key.ShortTag() == "!!merge" {
			merged = converted
			continue
		}
		m := &member{key: key.Value, literal: quote(key.Value), line: key.Line, value: converted, alias: pair[1].Kind == yaml.AliasNode}
		v.members = append(v.members, m)
		if err := c.grow(len(m.literal)+1, depth, m.line); err != nil {
			return nil, err
		}
	}
	if merged != nil {
		if err := c.merge(v, merged, seen); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(v.members, func(a, b *member) int { return strings.Compare(a.key, b.key) })
	return v, nil
}

// merge adds the keys of a mapping, or of a list of them, in which the earlier ones win.
func (c *converter) merge(into, from *value, seen map[string]bool) error {
	sources := []*member{{value: from}}
	if from.kind == array {
		sources = from.members
	}
	for _, source := range sources {
		if source.value.kind != object {
			return fmt.Errorf("line %d: only a mapping, or a list of them, can be merged", into.line)
		}
		for _, m := range source.value.members {
			// Merges can nest without aliases, so this work counts too.
			if err := c.grow(len(m.literal), 0, into.line); err != nil {
				return err
			}
			if !seen[m.key] {
				seen[m.key], into.members = true, append(into.members, m)
			}
		}
	}
	return nil
}
