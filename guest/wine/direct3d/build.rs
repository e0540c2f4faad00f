//! Generates the forwarding COM methods and the vtables from the call description.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    despina_idl::generate::guest()
}
