package instance

import (
	std "context"
	"errors"
	"fmt"
	"reflect"

	"github.com/vertigo/vertigo/context"
)

// stopper has the method of actor.Stopper.
type stopper interface {
	Stop(std.Context) error
}

// Invalid stands in for a verticle that could not be made, by a function that returns no error.
type Invalid struct{ Err error }

// Start returns Err.
func (v Invalid) Start(*context.Context) error { return v.Err }

// Check finds the mistakes in a verticle that the compiler cannot.
func Check(verticle Verticle) error {
	value := reflect.ValueOf(verticle)
	if verticle == nil || (value.Kind() == reflect.Pointer || value.Kind() == reflect.Func) && value.IsNil() {
		return errors.New("the verticle is nil")
	}
	if invalid, ok := verticle.(Invalid); ok {
		return invalid.Err
	}
	if _, ok := verticle.(stopper); ok {
		return nil
	}
	if stop, ok := value.Type().MethodByName("Stop"); ok {
		return fmt.Errorf("the Stop method of %T would never be called: it must be Stop(context.Context) error, not %v",
			verticle, value.Method(stop.Index).Type())
	}
	if value.Kind() != reflect.Pointer && reflect.PointerTo(value.Type()).Implements(reflect.TypeFor[stopper]()) {
		return fmt.Errorf("the Stop method of %T would never be called: it needs a pointer, so deploy one", verticle)
	}
	return nil
}
