//! What the notation accepts, and what each mistake in it says.

use crate::description::{read, read_files};
use crate::model::{Api, Unchecked};

/// Puts methods into an interface `A`, starting on line 2, with more declarations on the next line.
fn read_methods(methods: &str, more: &str) -> Result<Api, String> {
    let text = format!("interface A: Unknown = 76 \"iid\" {{\n{methods} }}\n{more}");
    read_files(&[("a.idl", &text)]).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_fails(methods: &str, more: &str, expected: &str) {
    let message = read_methods(methods, more).unwrap_err();
    assert!(message.contains(expected), "the message is: {message}");
}

#[test]
fn our_description_has_no_mistake() {
    read().unwrap();
}

#[test]
fn methods_are_numbered_in_order_and_share_signatures() {
    let api = read_methods("B like C; C(x: u32)\n require x < 3;", "").unwrap();
    let methods = &api.interfaces[0].methods;
    assert_eq!(methods[0].command_type, 0xff00_4c00);
    assert_eq!(methods[1].command_type, 0xff00_4c01);
    let copy = methods[0].signature.as_ref().unwrap();
    assert_eq!(copy.requirements, ["x < 3"]);
}

#[test]
fn a_mistake_of_syntax_names_its_line() {
    assert_fails(
        "# A comment.\nB(x u32);",
        "",
        "device/idl/api/a.idl:3: expected `:`, but found `u32`",
    );
    assert_fails("B() costum;", "", "a.idl:2: expected `;`, or before it");
    assert_fails("B like C;", "", "a.idl:2: this interface has no method C");
    assert_fails("B(x: u32) require x <;", "", "is not a Rust expression");
}

#[test]
fn types_and_counts_exist() {
    assert_fails("B(x: UINT) custom;", "", "A.B uses the unknown type UINT");
    assert_fails("B() -> BOOL custom;", "", "unknown type BOOL");
    assert_fails("B(x: [u8; size]) custom;", "", "A.B refers to `size`");
    assert_fails("B(x: new as iid) custom;", "", "A.B refers to `iid`");
    assert_fails("", "struct S { x: T }", "a.idl:3: S uses the unknown type");
    assert_fails("", "interface B: C = 1 \"iid\" {}", "no interface C");
}

#[test]
fn a_call_is_never_forwarded_by_default() {
    let message = read_methods("B() custom;\nC(x: u32);", "").unwrap_err();
    for expected in [
        "device/idl/api/a.idl:3: A.C would reach DXVK",
        "`require EXPRESSION`",
        "`adjusted`",
        "`custom`",
        "`unchecked \"reason\"`",
        "refused.idl",
    ] {
        assert!(message.contains(expected), "the message is: {message}");
    }
    assert_fails("B(x: out u32);", "", "`unchecked no_inputs`");
    assert_fails("B(x: A);", "", "`unchecked only_objects`");
}

#[test]
fn a_requirement_a_handler_a_reason_or_a_refusal_is_enough() {
    for method in [
        "B(x: u32) require x < 3;",
        "B(x: u32) custom;",
        "B(x: u32) -> HResult adjusted;",
        "B(x: out u32, y: new A) unchecked no_inputs;",
        "B(x: A?, iid: &Guid, y: new as iid) unchecked only_objects;",
    ] {
        read_methods(method, "").unwrap();
    }
    read_methods("B(x: Handle);", "refuse \"no\" FAIL { A.B }").unwrap();

    let api = read_methods("B(x: u32) unchecked \"DXVK ignores it\";", "").unwrap();
    let signature = api.interfaces[0].methods[0].signature.as_ref().unwrap();
    let reason = Unchecked::Because("DXVK ignores it".to_owned());
    assert_eq!(signature.unchecked, Some(reason));
}

#[test]
fn a_reason_is_verified_where_it_can_be() {
    for method in [
        "B(x: A) unchecked no_inputs;",
        "B(x: inout u32) unchecked no_inputs;",
        "B(y: A, x: f32) unchecked only_objects;",
        "B(x: &Guid) unchecked only_objects;",
        "B(x: u32, y: [A; x]) unchecked only_objects;",
    ] {
        assert_fails(method, "", "but takes `x` from the guest");
    }
    assert_fails("B() unchecked;", "", "expected `no_inputs`");
    assert_fails("B() unchecked \"\";", "", "expected `no_inputs`");
    assert_fails("B() custom unchecked no_inputs;", "", "is not `unchecked`");
}

#[test]
fn a_handler_that_would_never_run_is_a_mistake() {
    assert_fails("B(x: u32) adjusted;", "", "only when a `require` fails");
}

#[test]
fn what_cannot_be_forwarded_needs_a_handler() {
    assert_fails("B(x: Handle) require true;", "", "cannot be forwarded");
    assert_fails("", "library L = 1 { F() require true; }", "is a function");
}

#[test]
fn a_call_without_parameters_is_refused() {
    assert_fails("B;", "", "a.idl:2: A.B has no parameters");
    assert_fails("B;", "", "add `A.B` to a group");
    read_methods("B;", "refuse \"no\" FAIL { A.B, Other = 77 }").unwrap();
}

#[test]
fn a_refusal_that_would_have_no_effect_is_a_mistake() {
    for (entries, expected) in [
        ("Z.B", "a.idl:3: there is no interface Z"),
        ("A.Z", "a.idl:3: there is no A.Z"),
        ("A.B, A.B", "A.B is already refused"),
        ("A = 70..80", "Refuse each by its name, such as `A.B`"),
        ("A", "expected `.Method`"),
    ] {
        let refusal = format!("refuse \"no\" FAIL {{ {entries} }}");
        assert_fails("B() custom;", &refusal, expected);
    }
}

#[test]
fn no_call_of_direct3d_12_is_forwarded() {
    let read = |method: &str| {
        let text = format!("interface A: Unknown = 135 \"iid\" {{ {method} }}");
        read_files(&[("d3d12/a.idl", &text)]).map_err(|error| error.to_string())
    };
    for method in [
        "B(x: u32) custom;",
        "B(x: u32) recorded;",
        "B() ignored \"why\";",
    ] {
        read(method).unwrap();
    }
    for method in [
        "B(x: u32);",
        "B(x: u32) require x < 3;",
        "B() -> u32 recorded;",
    ] {
        assert!(read(method).unwrap_err().contains("is Direct3D 12's"));
    }
    assert_fails("B() recorded;", "", "only Direct3D 12's calls");
}
