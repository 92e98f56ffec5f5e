// Virtual calls, templates and exceptions. No triangle is ever made, and no `bad_alloc` thrown.
#include <memory>
#include <stdexcept>
#include <vector>

#include "target.h"

namespace shapes {

struct Shape {
    virtual ~Shape() = default;
    virtual double area() const = 0;
};

struct Circle : Shape {
    double radius = 2;
    APART double area() const override {
        KEEP(burn(3000)); // @common
        return 3.14159 * radius * radius;
    }
};

struct Square : Shape {
    double side;
    explicit Square(double side) : side(side) {}
    APART double area() const override {
        if (side < 0)
            throw std::domain_error("negative side"); // @throw
        KEEP(burn(1000)); // @common
        return side * side;
    }
};

struct Triangle : Shape {
    double base = 3, height = 4;
    APART double area() const override {
        return base * height / 2; // @dead
    }
};

static volatile unsigned long rejected, exhausted;

template <typename Sum> APART Sum total(const std::vector<std::unique_ptr<Shape>> &all) {
    Sum sum = 0;
    for (const auto &shape : all) {
        try {
            sum += static_cast<Sum>(shape->area()); // @virtual
        } catch (const std::domain_error &) {
            rejected = rejected + 1; // @catch
        } catch (const std::bad_alloc &) {
            exhausted = exhausted + 1; // @dead
        }
    }
    return sum;
}

} // namespace shapes

int main(int argc, char **) {
    using namespace shapes;
    std::vector<std::unique_ptr<Shape>> all;
    for (int side = -1; side < 8; side++) {
        all.push_back(std::make_unique<Circle>());
        all.push_back(std::make_unique<Square>(side));
    }
    if (argc > 100)
        all.push_back(std::make_unique<Triangle>());
    ready();
    for (;;)
        KEEP(total<long>(all) + static_cast<long>(total<double>(all)));
}
