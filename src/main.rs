#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Before `main`, Rust replaces a closed stdout by /dev/null, where rows would vanish and be committed.
/// This runs earlier, and fills the place with a file that refuses every write.
#[used]
#[allow(unsafe_code)]
// SAFETY: the loader calls each entry of this section once as a C function, and this one needs no runtime.
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
static KEEP_STDOUT_CLOSED: extern "C" fn() = {
    extern "C" fn fill_closed_streams() {
        use std::os::fd::AsRawFd;
        // A new file takes the lowest free number, which may be that of a closed stdin first.
        let placeholders = [(); 2].map(|()| std::fs::File::options().write(true).open("/dev/full"));
        placeholders
            .into_iter()
            .flatten()
            .filter(|file| file.as_raw_fd() == 1)
            .for_each(std::mem::forget);
    }
    fill_closed_streams
};

fn main() {
    enrichd::cli::main()
}
