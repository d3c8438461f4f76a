package provider

import (
	"encoding/json"
	"maps"
	"math/big"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// This text stands for a value that is not known yet, as in src/terraform/protocol.ts.
const unknown = "5b0e6f0c-unknown-until-apply"

func as[T any](value tftypes.Value) (result T) {
	if err := value.As(&result); err != nil {
		// Every caller has checked the value's type.
		panic(err)
	}
	return result
}

// toJSON returns a value in the form that encoding/json takes.
func toJSON(value tftypes.Value) any {
	if !value.IsKnown() {
		return unknown
	}
	if value.IsNull() {
		return nil
	}
	switch value.Type().(type) {
	case tftypes.Object, tftypes.Map:
		result := map[string]any{}
		for key, item := range as[map[string]tftypes.Value](value) {
			result[key] = toJSON(item)
		}
		return result
	case tftypes.List, tftypes.Set, tftypes.Tuple:
		result := []any{}
		for _, item := range as[[]tftypes.Value](value) {
			result = append(result, toJSON(item))
		}
		return result
	}
	switch {
	case value.Type().Is(tftypes.Bool):
		return as[bool](value)
	case value.Type().Is(tftypes.Number):
		number := as[big.Float](value)
		if number.IsInf() {
			return number.String()
		}
		return json.Number(number.Text('f', -1))
	default:
		return as[string](value)
	}
}

// fromJSON returns a value of the given type. A dynamic type becomes the type that the same literal has in HCL.
func fromJSON(data any, want tftypes.Type) tftypes.Value {
	switch data := data.(type) {
	case map[string]any:
		return fromObject(data, want)
	case []any:
		return fromArray(data, want)
	case bool:
		return tftypes.NewValue(tftypes.Bool, data)
	case float64:
		return tftypes.NewValue(tftypes.Number, data)
	case string:
		if data == unknown {
			return tftypes.NewValue(want, tftypes.UnknownValue)
		}
		return tftypes.NewValue(tftypes.String, data)
	default:
		return tftypes.NewValue(want, nil)
	}
}

func fromObject(data map[string]any, want tftypes.Type) tftypes.Value {
	items, types := map[string]tftypes.Value{}, map[string]tftypes.Type{}
	for key, item := range data {
		items[key] = fromJSON(item, elementType(want))
		types[key] = items[key].Type()
	}
	if want.Is(tftypes.DynamicPseudoType) {
		want = tftypes.Object{AttributeTypes: types}
	}
	return tftypes.NewValue(want, items)
}

func fromArray(data []any, want tftypes.Type) tftypes.Value {
	items, types := make([]tftypes.Value, len(data)), make([]tftypes.Type, len(data))
	for index, item := range data {
		items[index] = fromJSON(item, elementType(want))
		types[index] = items[index].Type()
	}
	if want.Is(tftypes.DynamicPseudoType) {
		want = tftypes.Tuple{ElementTypes: types}
	}
	return tftypes.NewValue(want, items)
}

func elementType(collection tftypes.Type) tftypes.Type {
	switch collection := collection.(type) {
	case tftypes.List:
		return collection.ElementType
	case tftypes.Map:
		return collection.ElementType
	default:
		return tftypes.DynamicPseudoType
	}
}

// withAttributes sets some attributes of an object. The others keep their exact types, which Terraform checks.
func withAttributes(object tftypes.Value, changes map[string]any) tftypes.Value {
	attributes := maps.Clone(as[map[string]tftypes.Value](object))
	for name, want := range object.Type().(tftypes.Object).AttributeTypes {
		if data, isChanged := changes[name]; isChanged || object.IsNull() {
			attributes[name] = fromJSON(data, want)
		}
	}
	return tftypes.NewValue(object.Type(), attributes)
}
