package boltfile

// Marker returns a whole bbolt file that has one bucket, with one short key and value.
func Marker(bucket, key string, value []byte) []byte {
	const freelistID, rootID, pages = 2, 3, 4
	file := make([]byte, pages*pageSize)
	for id := range uint64(2) {
		m := native.AppendUint32(nil, magic)
		for _, field := range []uint32{formatVersion, pageSize, 0} {
			m = native.AppendUint32(m, field)
		}
		for _, field := range []uint64{rootID, 0, freelistID, pages, id} {
			m = native.AppendUint64(m, field)
		}
		m = native.AppendUint64(m, metaSum(m))
		copy(file[id*pageSize:], append(pageHeader(id, metaPage, 0), m...))
	}
	copy(file[freelistID*pageSize:], pageHeader(freelistID, freelistPage, 0))
	inline := append(make([]byte, bucketHeaderSize), leafOfOne(0, 0, key, value)...)
	copy(file[rootID*pageSize:], leafOfOne(rootID, bucketFlag, bucket, inline))
	return file
}

func pageHeader(id uint64, flags, count uint16) []byte {
	header := native.AppendUint64(nil, id)
	header = native.AppendUint16(header, flags)
	header = native.AppendUint16(header, count)
	return native.AppendUint32(header, 0)
}

func leafOfOne(id uint64, flags uint32, key string, value []byte) []byte {
	leaf := pageHeader(id, leafPage, 1)
	for _, field := range []uint32{flags, elementSize, uint32(len(key)), uint32(len(value))} {
		leaf = native.AppendUint32(leaf, field)
	}
	return append(append(leaf, key...), value...)
}
