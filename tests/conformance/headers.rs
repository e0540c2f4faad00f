//! The headers that DXVK and vkd3d were built with, which say how they must be called.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use despina_idl::model::{Api, Family, Parameter, Shape};
use despina_neptune::Vkd3d;
use despina_test_support::{installed_dxvk, needs};

use crate::{ANONYMOUS_STRUCTS, letters};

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

/// Wine's header lacks the first two, and has no `typedef` for the third.
const STRUCTS_NOT_IN_HEADERS: [&str; 3] =
    ["StaticSamplerDesc1", "RootSignatureDesc2", "RtFormatArray"];

/// The headers of one API's library.
struct Headers {
    family: Family,
    /// Where the compiler is to look, and what it is to include.
    folders: Vec<PathBuf>,
    includes: &'static str,
    text: String,
}

fn headers() -> Vec<Headers> {
    let dxvk = installed_dxvk().join("include");
    let vkd3d = Vkd3d::locate(None)
        .unwrap_or_default()
        .with_file_name("include");
    if !needs(
        "the DXVK and vkd3d that scripts/test builds",
        dxvk.exists() && vkd3d.exists(),
    ) {
        return Vec::new();
    }
    let read = |path: PathBuf| fs::read_to_string(path).unwrap();
    vec![
        Headers {
            family: Family::D3d11,
            text: HEADERS
                .map(|name| read(dxvk.join("directx").join(name)))
                .concat(),
            folders: vec![dxvk.join("windows"), dxvk.join("directx")],
            includes: "#include <d3d11_4.h>\n#include <dxgi1_6.h>\n",
        },
        Headers {
            family: Family::D3d12,
            text: read(vkd3d.join("d3d12.h")),
            folders: vec![vkd3d],
            includes: "#include <d3d12.h>\n",
        },
    ]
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
    for headers in headers() {
        check_methods(headers);
    }
}

fn check_methods(Headers { family, text, .. }: Headers) {
    let api = despina_idl::api();
    let tables = definitions(&text, "struct");
    for interface in api
        .interfaces
        .iter()
        .filter(|interface| interface.com.is_some() && interface.family() == family)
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
                    ours.count()
                        + usize::from(
                            signature
                                .returns
                                .as_ref()
                                .is_some_and(|it| api.is_returned_by_pointer(it))
                        ),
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
        _ if matches!(field.shape, Shape::Counted(_)) || api.is_interface(&field.element) => {
            "void*".to_owned()
        }
        "GpuAddress" => "uint64_t".to_owned(),
        "u8" | "u16" | "u64" => format!("uint{}_t", &field.element[1..]),
        "str" => "const char*".to_owned(),
        "WideName" => "std::array<uint32_t, 128>".to_owned(),
        name if !api.members(name).is_empty() => format!("Our{name}"),
        _ => "uint32_t".to_owned(),
    };
    match field.shape {
        Shape::Fixed(length) => format!("{element} {}[{length}];", field.name),
        _ => format!("{element} {};", field.name),
    }
}

/// Declares one of our structs or unions in C, after the ones that it holds.
fn declare(api: &Api, name: &str, source: &mut String) {
    let members = api.members(name);
    if members.is_empty() || source.contains(&format!(" Our{name} {{")) {
        return;
    }
    for member in &members {
        declare(api, &member.element, source);
    }
    let mut fields: String = members
        .iter()
        .map(|field| declaration(api, field))
        .collect();
    let structure = api.structure(name);
    if let Some(union) = structure.and_then(|it| it.union.as_ref()) {
        let longest = union
            .arms
            .iter()
            .map(|(_, names)| names.len())
            .max()
            .unwrap();
        write!(fields, "uint32_t range[{longest}];").unwrap();
    }
    let keyword = if structure.is_some() {
        "struct"
    } else {
        "union"
    };
    writeln!(source, "{keyword} Our{name} {{ {fields} }};").unwrap();
}

#[test]
fn every_struct_and_constant_is_as_the_compiler_sees_it() {
    for headers in headers() {
        check_types(headers);
    }
}

fn check_types(
    Headers {
        family,
        folders,
        includes,
        text,
    }: Headers,
) {
    let api = despina_idl::api();
    let structs = definitions(&text, "struct");
    let enums = definitions(&text, "enum");
    let mut source =
        format!("#include <array>\n#include <cstddef>\n#include <cstdint>\n{includes}");
    let is_named_in_c =
        |name: &str| !ANONYMOUS_STRUCTS.contains(&name) && !STRUCTS_NOT_IN_HEADERS.contains(&name);
    for ours in api
        .structs
        .iter()
        .filter(|it| it.family() == family && is_named_in_c(&it.name))
    {
        declare(&api, &ours.name, &mut source);
        let (name, body) = match ours.name.as_str() {
            "Rect" => ("RECT", "left; top; right; bottom;"),
            "Luid" => ("LUID", "LowPart; HighPart;"),
            name => *structs.get(&letters(name)).expect(name),
        };
        let our = format!("Our{}", ours.name);
        writeln!(source, "static_assert(sizeof({our}) == sizeof({name}));").unwrap();
        let theirs = body
            .split(';')
            .filter_map(|declaration| words(declaration.split('[').next()?).last());
        // The names in a union cannot be told from those after it, which the size covers.
        let fields = ours
            .fields
            .iter()
            .take_while(|field| !matches!(field.shape, Shape::Selected(_)));
        for (field, theirs) in fields.zip(theirs) {
            writeln!(
                source,
                "static_assert(offsetof({our}, {}) == offsetof({name}, {theirs}));",
                field.name
            )
            .unwrap();
        }
    }
    let mut constants = 0;
    for ours in api.enums.iter().filter(|it| it.family() == family) {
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
    assert!(
        constants > if family == Family::D3d11 { 300 } else { 100 },
        "only {constants} constants were found"
    );

    let file = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    fs::write(&file, source).unwrap();
    let includes = folders
        .iter()
        .map(|folder| format!("-I{}", folder.display()));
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
