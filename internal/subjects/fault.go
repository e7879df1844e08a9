package subjects

// Fault returns the subject on which a namespace's nodes ask why JetStream does not serve them. An embedded server
// that cannot write answers with the cause, as text. Other servers say nothing.
func Fault(namespace string) string { return "vertigo." + namespace + ".fault" }

// FaultAlone is a header of such an answer. It is set if no other server can take over.
const FaultAlone = "Vertigo-Alone"
