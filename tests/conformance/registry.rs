//! The JSON from which upstream generates its code.

use std::fs;

use despina_idl::model::Shape;
use despina_test_support::reference_data;
use despina_wire::neptune::CommandType;
use despina_wire::neptune::calls::refusal;
use serde_json::Value;

use crate::{ANONYMOUS_STRUCTS, family_of, letters};

fn read(file: &str) -> Option<Value> {
    Some(
        serde_json::from_slice(&fs::read(reference_data()?.join("registry").join(file)).unwrap())
            .unwrap(),
    )
}

fn name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}

fn list<'a>(entry: &'a Value, key: &str) -> &'a [Value] {
    entry[key].as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn every_interface_has_upstreams_number_and_methods_or_is_refused() {
    let Some((ids, registry)) = read("npt_interface_ids.json").zip(read("npt_registry.json"))
    else {
        return;
    };
    let api = despina_idl::api();
    let mut described = 0;
    for (number, entry) in ids
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, entry)| name(entry) != "IUnknown")
    {
        let number: u32 = number.parse().unwrap();
        let Some(ours) = api
            .interfaces
            .iter()
            .find(|ours| ours.com.is_some() && ours.number == number)
        else {
            assert!(
                refusal(CommandType(0xff00_0000 | number << 8)).is_some(),
                "{} is forgotten",
                name(entry)
            );
            continue;
        };
        let theirs = list(&registry, "types")
            .iter()
            .find(|it| name(it) == name(entry))
            .unwrap();
        let com = ours.com.as_ref().unwrap();
        assert_eq!(letters(&ours.name), letters(name(entry)));
        assert_eq!(
            (&*com.guid, letters(&com.parent)),
            (
                entry["guid"].as_str().unwrap(),
                letters(theirs["parent"].as_str().unwrap())
            )
        );
        assert!(
            ours.methods
                .iter()
                .map(|method| &*method.name)
                .eq(list(theirs, "methods").iter().map(name)),
            "{}",
            ours.name
        );
        described += 1;
    }
    assert_eq!(
        described,
        api.interfaces
            .iter()
            .filter(|ours| ours.com.is_some())
            .count()
    );
}

/// The vectors cannot tell two fields of one type apart.
#[test]
fn every_struct_has_upstreams_fields_in_order() {
    let Some(registry) = read("npt_registry.json") else {
        return;
    };
    for ours in despina_idl::api()
        .structs
        .iter()
        .filter(|ours| ours.name != "Rect" && !ANONYMOUS_STRUCTS.contains(&&*ours.name))
    {
        let is_it = |it: &&Value| {
            it["primitive"] == "struct"
                && family_of(name(it)) == ours.family()
                && letters(name(it)) == letters(&ours.name)
        };
        let theirs = list(&registry, "types")
            .iter()
            .find(is_it)
            .unwrap_or_else(|| panic!("there is no {}", ours.name));
        let names: Vec<_> = list(theirs, "fields")
            .iter()
            .map(name)
            .filter(|name| !name.is_empty())
            .map(letters)
            .collect();
        // A union has no name in C.
        let fields: Vec<_> = ours
            .fields
            .iter()
            .filter(|field| !matches!(field.shape, Shape::Selected(_)))
            .collect();
        assert_eq!(names.len(), fields.len(), "{}", ours.name);
        for (theirs, field) in names.iter().zip(fields) {
            assert!(
                theirs.ends_with(&letters(&field.name)),
                "{}.{} is upstream's {theirs}",
                ours.name,
                field.name
            );
        }
    }
}
