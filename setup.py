"""The package list, which pyproject.toml cannot state: training/ installs under another name."""

from setuptools import find_packages, setup

setup(
    packages=[
        name.replace("training", "leo_ros_training", 1) if name.startswith("training") else name
        for name in find_packages(include=["leo_ros", "leo_ros.*", "training", "training.*"])
    ],
    package_dir={"leo_ros": "leo_ros", "leo_ros_training": "training"},
    package_data={"": ["**/*"]},
    exclude_package_data={"": ["*.pyc", "*.nbi", "*.nbc"]},
)
