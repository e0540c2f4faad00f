//! The headers that DXVK was built with, which say how it must be called.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use despina_idl::model::{Api, Parameter, Shape};
use despina_test_support::{installed_dxvk, needs};

use crate::letters;

const HEADERS: [&str; 15] = [
    "d3d11.h",
    "d3d11_1.h",
    "d3d11_2.h",
    "d3d11_3.h",
    "d3d11_4.h",
    "dxgi.h",
    "dxgi1_2.h",
    "dxgi1_3.h",
    "dxgi1_4.h",
    "dxgi1_5.h",
    "dxgi1_6.h",
    "dxgitype.h",
    "dxgicommon.h",
    "dxgiformat.h",
    "d3dcommon.h",
];

/// The folder, and all of the headers' text.
fn headers() -> Option<(PathBuf, String)> {
    let folder = installed_dxvk().join("include");
    needs("the DXVK that scripts/test builds", folder.exists()).then(|| {
        let text = HEADERS
            .map(|name| fs::read_to_string(folder.join("directx").join(name)).unwrap())
            .concat();
        (folder, text)
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// Each `typedef KIND ... { body } NAME`, by the letters of its name.
fn definitions<'a>(text: &'a str, kind: &str) -> HashMap<String, (&'a str, &'a str)> {
    let definition = |rest: &'a str| {
        let (head, rest) = rest.split_once('{')?;
        let (body, rest) = rest.split_once("\n}").filter(|_| !head.contains(';'))?;
        words(rest).next().map(|name| (letters(name), (name, body)))
    };
    text.split(&format!("typedef {kind}"))
        .filter_map(definition)
        .collect()
}

#[test]
fn every_method_is_in_its_slot_with_its_parameters() {
    let Some((_, text)) = headers() else { return };
    let api = despina_idl::api();
    let tables = definitions(&text, "struct");
    for interface in api
        .interfaces
        .iter()
        .filter(|interface| interface.com.is_some())
    {
        let (table, body) = tables[&letters(&format!("{}Vtbl", interface.name))];
        let slots: Vec<_> = body.split("STDMETHODCALLTYPE *").skip(1).collect();
        assert_eq!(
            slots.len(),
            api.first_slot(interface) + interface.methods.len(),
            "{table}"
        );
        for (method, slot) in interface
            .methods
            .iter()
            .zip(&slots[api.first_slot(interface)..])
        {
            assert!(
                words(slot).next().unwrap().ends_with(&method.name),
                "{table} has no {} there",
                method.name
            );
            let is_called = api.refusal(interface, method).is_none();
            if let Some(signature) = method.signature.as_ref().filter(|_| is_called) {
                let ours = signature
                    .parameters
                    .iter()
                    .filter(|it| it.direction != despina_idl::model::Direction::InSinceV2);
                assert_eq!(
                    ours.count(),
                    slot.split(';').next().unwrap().matches(',').count(),
                    "{table}: {}",
                    method.name
                );
            }
        }
        let iid = text
            .split(&format!(
                "DEFINE_GUID(IID_{},",
                table.trim_end_matches("Vtbl")
            ))
            .nth(1)
            .unwrap();
        let digits: String = words(iid)
            .take(11)
            .map(|number| number.trim_start_matches("0x"))
            .collect();
        assert_eq!(
            digits,
            interface.com.as_ref().unwrap().guid.replace('-', ""),
            "{table}"
        );
    }
}

/// A field as C would declare what `#[repr(C)]` makes of ours.
fn declaration(api: &Api, field: &Parameter) -> String {
    let element = match field.element.as_str() {
        "u8" | "u16" | "u64" => format!("uint{}_t", &field.element[1..]),
        "str" => "const char*".to_owned(),
        "WideName" => "std::array<uint32_t, 128>".to_owned(),
        name if api.structure(name).is_some() => format!("Our{name}"),
        _ => "uint32_t".to_owned(),
    };
    match field.shape {
        Shape::Fixed(length) => format!("{element} {}[{length}];", field.name),
        _ => format!("{element} {};", field.name),
    }
}

#[test]
fn every_struct_and_constant_is_as_the_compiler_sees_it() {
    let Some((folder, text)) = headers() else {
        return;
    };
    let api = despina_idl::api();
    let structs = definitions(&text, "struct");
    let enums = definitions(&text, "enum");
    let mut source =
        "#include <array>\n#include <cstddef>\n#include <d3d11_4.h>\n#include <dxgi1_6.h>\n"
            .to_owned();
    for ours in &api.structs {
        let mut fields: String = ours
            .fields
            .iter()
            .map(|field| declaration(&api, field))
            .collect();
        if let Some(union) = &ours.union {
            write!(
                fields,
                "uint32_t range[{}];",
                union
                    .arms
                    .iter()
                    .map(|(_, names)| names.len())
                    .max()
                    .unwrap()
            )
            .unwrap();
        }
        let (name, body) = match ours.name.as_str() {
            "Rect" => ("RECT", "left; top; right; bottom;"),
            "Luid" => ("LUID", "LowPart; HighPart;"),
            name => structs[&letters(name)],
        };
        let our = format!("Our{}", ours.name);
        writeln!(
            source,
            "struct {our} {{ {fields} }}; static_assert(sizeof({our}) == sizeof({name}));"
        )
        .unwrap();
        let theirs = body
            .split(';')
            .filter_map(|declaration| words(declaration.split('[').next()?).last());
        for (field, theirs) in ours.fields.iter().zip(theirs) {
            writeln!(
                source,
                "static_assert(offsetof({our}, {}) == offsetof({name}, {theirs}));",
                field.name
            )
            .unwrap();
        }
    }
    let mut constants = 0;
    for ours in &api.enums {
        let Some((_, body)) = enums.get(&letters(if ours.name == "QueryKind" {
            "Query"
        } else {
            &ours.name
        })) else {
            continue;
        };
        for (name, value) in &ours.values {
            // A few are named otherwise, or are newer than the headers.
            let theirs = words(body)
                .filter(|word| word.ends_with(&format!("_{name}")))
                .min_by_key(|word| word.len());
            constants += theirs
                .map(|theirs| writeln!(source, "static_assert({theirs} == {value});"))
                .iter()
                .count();
        }
    }
    assert!(constants > 300, "only {constants} constants were found");

    let file = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    fs::write(&file, source).unwrap();
    let includes = ["windows", "directx"].map(|name| format!("-I{}", folder.join(name).display()));
    let compiled = Command::new("g++")
        .args(["-std=c++17", "-fsyntax-only", "-w"])
        .args(includes)
        .arg(file.path())
        .output()
        .unwrap();
    assert!(
        compiled.status.success(),
        "{}",
        String::from_utf8_lossy(&compiled.stderr)
    );
}
