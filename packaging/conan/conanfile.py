"""The Conan recipe of the checkout that holds it: conan create packaging/conan"""

from pathlib import Path
from typing import Any, ClassVar

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeDeps, CMakeToolchain, cmake_layout
from conan.tools.files import copy, rmdir

FEATURES = ("cuda", "mpi", "onnx")


class Tapewind(ConanFile):  # type: ignore[misc]
    name = "tapewind"
    version = "0.1.0"
    description = "A define-by-run autodiff runtime for C++20"
    license = "Apache-2.0"
    package_type = "static-library"
    settings: Any = "os", "arch", "compiler", "build_type"
    options: Any = {feature: [True, False] for feature in FEATURES}
    default_options: ClassVar = {"cuda": False, "mpi": False, "onnx": True}

    def export_sources(self) -> None:
        checkout = Path(self.recipe_folder).parents[1]
        copy(self, "*", checkout, self.export_sources_folder, excludes=["build*", ".*"])

    def requirements(self) -> None:
        self.requires("eigen/[>=3.4 <6]")
        self.requires("fast_float/[>=3.9]")
        self.requires("fmt/[>=9 <13]")
        self.requires("libzip/[>=1.7 <2]")
        self.requires("nlohmann_json/[>=3.10 <4]")
        self.requires("zlib/[>=1.2.11 <2]")
        if self.options.mpi:
            self.requires("openmpi/[>=4.1 <6]")
        if self.options.onnx:
            self.requires("protozero/[>=1.7 <2]")

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def layout(self) -> None:
        cmake_layout(self)

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        settings = {
            f"TAPEWIND_{name.upper()}": bool(self.options.get_safe(name)) for name in FEATURES
        }
        toolchain.cache_variables |= settings | {
            "CMAKE_UNITY_BUILD": True,
            "TAPEWIND_BUILD_EXAMPLES": False,
            "TAPEWIND_BUILD_TESTS": False,
        }
        toolchain.generate()
        CMakeDeps(self).generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self) -> None:
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder, "licenses"))
        rmdir(self, Path(self.package_folder, "lib", "cmake"))

    def package_info(self) -> None:
        self.cpp_info.set_property("cmake_target_name", "tapewind::all")
        library = self.cpp_info.components["tapewind"]
        library.libs = ["tapewind"]
        library.requires = [
            f"{name}::{name}"
            for name in (each.ref.name for each in self.dependencies.direct_host.values())
            if name != "openmpi"
        ]
        if self.settings.os == "Linux":
            library.system_libs = ["dl", "m", "pthread"]
        if self.settings.os == "Windows":
            library.system_libs = ["synchronization"]
        distributed = self.cpp_info.components["distributed"]
        distributed.libs = ["tapewind_distributed"]
        distributed.requires = ["tapewind"] + (["openmpi::openmpi"] if self.options.mpi else [])
