import json

from gpu_bundle import copy_portably, needed_files

PACKAGES = {
    "one": ["include/one.h", "lib/cmake/one.cmake", "lib/pkgconfig/one.pc", "lib/other-name", "share/manual"],
    "libtorch": ["include/ATen/ATen.h", "lib/libtorch_cpu.so"],
}


def test_takes_what_the_build_needs_but_not_what_the_host_has(tmp_path):
    prefix = tmp_path / "environment"
    (prefix / "conda-meta").mkdir(parents=True)
    for name, files in PACKAGES.items():
        (prefix / f"conda-meta/{name}.json").write_text(json.dumps({"name": name, "files": files}))
    (tmp_path / "build.ninja").write_text(f"build x: LINK | {prefix}/lib/libtorch_cpu.so {prefix}/lib/cmake/one.cmake")
    (tmp_path / "CMakeCache.txt").touch()
    (prefix / "lib").mkdir()
    (prefix / "lib/other-name").symlink_to("cmake/one.cmake")
    assert needed_files(prefix, tmp_path) == {prefix / name for name in PACKAGES["one"][:4]}


def test_a_copy_does_not_point_into_the_environment(tmp_path):
    prefix, bundle = tmp_path / "environment", tmp_path / "bundle"
    prefix.mkdir()
    (prefix / "one.pc").write_text(f"prefix={prefix}\n")
    (prefix / "link.pc").symlink_to(prefix / "one.pc")
    for name in ("one.pc", "link.pc"):
        copy_portably(prefix / name, prefix, bundle / name)
    assert (bundle / "link.pc").read_text() == "prefix=@INR_PREFIX@\n"
