package storage

import "github.com/google/btree"

// WalkTree visits the items that are not less than from and are less than end, until visit returns false. The tree
// is ordered by less.
func WalkTree[T any](tree *btree.BTreeG[T], less btree.LessFunc[T], from, end T, backward bool, visit func(T) bool) {
	if !backward {
		tree.AscendRange(from, end, visit)
		return
	}
	// DescendRange would include end and leave out from.
	tree.DescendLessOrEqual(end, func(item T) bool {
		if !less(item, end) {
			return true
		}
		return !less(item, from) && visit(item)
	})
}
