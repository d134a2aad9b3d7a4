# Section 4.2.2: the geometric points start Allen's registration, which carries the template's landmarks over.
name: deformable
