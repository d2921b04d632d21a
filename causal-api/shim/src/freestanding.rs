//! What a library without `std` needs: a panic handler, and a way to find the loader when there is one.

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    abort()
}

/// Calls the loader's `void $symbol(T*)` on `$table` as this library loads, if the loader is in the process, and
/// hands the result to `$register`.
///
/// The loader's own exports win ordinary symbol lookup. This serves callers that bypass it: an executable that holds
/// these functions itself, a plugin opened with `RTLD_DEEPBIND`, or `dlsym` on this library's handle.
macro_rules! fill_from_loader {
    ($symbol:literal, $table:ty, $register:expr) => {
        #[used]
        // Inside a program, it must come before that program's own constructors.
        #[unsafe(link_section = ".init_array.00099")]
        static FILL_FROM_LOADER: extern "C" fn() = {
            extern "C" fn fill_from_loader() {
                let fill: Option<extern "C" fn(&mut $table)>;
                // SAFETY: this only reads the symbol's GOT entry, which holds its address or null. Stable Rust has no
                // other way to write a weak reference.
                unsafe {
                    let address: usize;
                    core::arch::asm!(
                        concat!(".weak ", $symbol),
                        concat!("mov {}, qword ptr [rip + ", $symbol, "@GOTPCREL]"),
                        out(reg) address,
                        options(nostack, readonly, preserves_flags),
                    );
                    fill = core::mem::transmute::<usize, Option<extern "C" fn(&mut $table)>>(address);
                }
                if let Some(fill) = fill {
                    let mut table = <$table>::default();
                    fill(&mut table);
                    $register(table);
                }
            }
            fill_from_loader
        };
    };
}
pub(crate) use fill_from_loader;
