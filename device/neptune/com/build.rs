fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    despina_idl::generate::bindings()
}
